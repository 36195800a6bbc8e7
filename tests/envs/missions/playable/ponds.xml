<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>A yard with water, lava and tiles that pay, drawn in two passes.</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-5" y1="19" z1="-5" x2="5" y2="21" z2="5" type="cobblestone"/>
        <DrawCuboid x1="-4" y1="20" z1="-4" x2="4" y2="21" z2="4" type="air"/>
      </DrawingDecorator>
      <DrawingDecorator>
        <DrawCuboid x1="-3" y1="18" z1="1" x2="-1" y2="19" z2="3" type="water"/>
        <DrawBlock x="3" y="19" z="-3" type="lava"/>
        <DrawLine x1="1" y1="19" z1="0" x2="1" y2="19" z2="4" type="stained_hardened_clay" colour="PINK"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0.5" y="20" z="0.5"/>
      <Inventory/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>96</Width>
        <Height>64</Height>
      </VideoProducer>
      <ContinuousMovementCommands/>
      <RewardForTouchingBlockType>
        <Block type="stained_hardened_clay" colour="PINK" reward="3" behaviour="oncePerBlock"/>
        <Block type="water" reward="-1" behaviour="oncePerTimeSpan" cooldownInMs="400"/>
      </RewardForTouchingBlockType>
      <RewardForTimeTaken initialReward="0" delta="-0.01" density="PER_TICK"/>
      <AgentQuitFromTimeUp timeLimitMs="10000"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
