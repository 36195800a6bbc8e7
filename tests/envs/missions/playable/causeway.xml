<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://ProjectMalmo.microsoft.com Mission.xsd">
  <About>
    <Summary>A bent causeway over lava, walked by the compass, with no video.</Summary>
  </About>
  <ServerSection>
    <ServerInitialConditions>
      <Time>
        <StartTime>3000</StartTime>
      </Time>
      <Weather>thunder</Weather>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-3" y1="19" z1="-2" x2="5" y2="19" z2="6" type="lava"/>
        <DrawLine x1="0" y1="19" z1="0" x2="2" y2="19" z2="0" type="obsidian"/>
        <DrawLine x1="2" y1="19" z1="0" x2="2" y2="19" z2="3" type="obsidian"/>
        <DrawBlock x="1" y="19" z="3" type="emerald_block"/>
        <DrawItem x="1" y="20" z="3" type="apple"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="15000"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0.5" y="20" z="0.5" pitch="40"/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromFullStats/>
      <DiscreteMovementCommands/>
      <RewardForSendingCommand reward="-2"/>
      <RewardForTouchingBlockType>
        <Block type="emerald_block" reward="50" behaviour="onceOnly"/>
        <Block type="lava" reward="-30" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <AgentQuitFromTouchingBlockType>
        <Block type="emerald_block lava"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
