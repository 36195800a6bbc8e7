<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Two rooms under glass, drawn from their far corners, with a quota of commands.</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="4" y1="23" z1="8" x2="-2" y2="20" z2="-2" type="planks"/>
        <DrawCuboid x1="3" y1="22" z1="7" x2="-1" y2="20" z2="-1" type="air"/>
        <DrawCuboid x1="3" y1="23" z1="-1" x2="-1" y2="23" z2="7" type="glass"/>
        <DrawCuboid x1="2" y1="22" z1="3" x2="-1" y2="20" z2="3" type="wool" colour="LIME"/>
        <DrawBlock x="0" y="19" z="6" type="gold_block"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Adventure">
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0.5" y="20" z="0.5" yaw="270"/>
    </AgentStart>
    <AgentHandlers>
      <DiscreteMovementCommands>
        <ModifierList type="deny-list">
          <command>attack</command>
          <command>use</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <RewardForMissionEnd>
        <Reward description="gold" reward="7"/>
        <Reward description="tired" reward="-3"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block" description="gold"/>
      </AgentQuitFromTouchingBlockType>
      <AgentQuitFromReachingCommandQuota total="40" description="tired">
        <Quota commands="jump look" quota="12" description="tired"/>
      </AgentQuitFromReachingCommandQuota>
    </AgentHandlers>
  </AgentSection>
</Mission>
